"""The cells of a spreadsheet or of delimited text, as they would be typed."""

from pathlib import Path

_SPREADSHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252")


def read_cells(path: Path, decimal: str, encoding: str | None) -> list[list[str]]:
    try:
        if path.suffix.lower() in _SPREADSHEETS:
            from python_calamine import CalamineWorkbook

            with path.open("rb") as file:
                sheet = CalamineWorkbook.from_filelike(file).get_sheet_by_index(
                    0, load_merged_cells=False
                )
            rows = sheet.to_python(skip_empty_area=False)
            return [[_spelled(cell, decimal) for cell in row] for row in rows]
        import chardet
        import clevercsv

        if not encoding:
            # Left to choose among all encodings, a detector garbles short Western tables.
            content = path.read_bytes()
            found = chardet.detect(
                content, max_bytes=len(content) + 1, include_encodings=_ENCODINGS
            )
            encoding = found["encoding"]
        return clevercsv.read_table(str(path), encoding=encoding)
    except UnicodeError as error:
        raise ValueError(
            f"{path} is not a table in {encoding} ({error}); name its encoding (--encoding, or "
            "encoding=)"
        ) from None
    except OSError:
        raise
    except Exception as error:
        cause = str(error) or "no delimiter fits it"
        raise ValueError(f"{path} is not a table that can be read: {cause}") from error


def _spelled(cell: object, decimal: str) -> str:
    """A spreadsheet's cell as it would be typed: it keeps 3 as 3.0."""
    return repr(cell).removesuffix(".0").replace(".", decimal) if type(cell) is float else str(cell)
