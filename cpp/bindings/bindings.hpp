// What the binding files share: NumPy arrays, their views for the core, and saved states.
//
// The bindings are the only C++ that knows Python. The Python layer has already checked every
// argument, so the checks here only guard memory. Long work runs without Python's lock, the GIL, so
// pointers are taken from arrays before it begins.
#pragma once

#include <span>
#include <stdexcept>
#include <string>

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "parallel/matrix.hpp"
#include "particles/samples.hpp"

namespace rhoflow {

namespace py = pybind11;
using namespace py::literals;

// A C-contiguous NumPy array.
template <class T> using Array = py::array_t<T, py::array::c_style>;

// Returns the Python name of something that comes in both precisions, such as Cloud32 or Cloud64.
template <class T> std::string with_bits(const char* name) {
    return name + std::to_string(8 * sizeof(T));
}

// Raises ValueError in Python unless the condition holds.
inline void require(bool condition, const char* message) {
    if (!condition) throw std::invalid_argument(message);
}

// `_core.Data`: a view of a data set, which keeps its NumPy arrays and its loss alive.
struct PythonData {
    Data view;
    Index outputs; // the columns of y, or 0 if there is no y
    py::object x, y, weights;
    std::shared_ptr<LossProfile> profile;
    std::shared_ptr<const Nonzeros> nonzeros;

    // Returns the view, once it is known to suit a network of this shape.
    const Data& checked(Shape shape) const {
        require(view.dim == shape.dim, "the data and the network differ in dimension");
        require(!view.y || traits_of(view.loss).takes_classes || outputs == shape.outputs,
                "the data and the network differ in outputs");
        return view;
    }
};

template <class T> std::span<const T> span_of(const Array<T>& array) {
    return {array.data(), std::size_t(array.size())};
}

template <class T> Matrix<T> matrix_of(const Array<T>& array) {
    require(array.ndim() == 2 && array.size() > 0, "a matrix with entries is needed");
    return {array.data(), array.shape(0), array.shape(1)};
}

// Returns work(), during which other Python threads may run. The work must touch no Python object.
template <class Work> auto without_gil(Work work) {
    const py::gil_scoped_release released;
    return work();
}

// Returns a new NumPy array, (count, columns), of the particles in a packed array.
template <class T> Array<T> unpacked(const T* packed, Index count, Index columns) {
    Array<T> array({count, columns});
    T* out = array.mutable_data();
    without_gil([&] { unpack_particles(packed, count, columns, out); });
    return array;
}

template <class T> Array<T> unpacked(const Cloud<T>& cloud, const T* packed) {
    return unpacked(packed, cloud.shape.width, cloud.shape.parameters());
}

// Returns one array of a stepper's saved state. The state may have come from any file, so the
// array's size is checked.
template <class T>
Array<T> saved_array(const py::dict& state, const std::string& name, Index size) {
    const Array<T> array = py::object(state[name.c_str()]);
    require(array.size() == size, "the saved state does not fit this run");
    return array;
}

// Packs one array of a saved state, which must be (count, columns).
template <class T>
void pack_saved(const py::dict& state, const std::string& name, Index count, Index columns,
                T* packed) {
    pack_particles(saved_array<T>(state, name, count * columns).data(), count, columns, packed);
}

// Each of these adds one topic to the module, and is defined in the file of that name.
void bind_gaussian(py::module_&);
void bind_gram(py::module_&);
void bind_ensembles(py::module_&);
void bind_grids(py::module_&);
void bind_natural(py::module_&);
void bind_ica(py::module_&);
void bind_runtime(py::module_&);
void bind_activations(py::module_&);
void bind_data(py::module_&);
void bind_clouds(py::module_&);
void bind_sgd(py::module_&);
void bind_flow(py::module_&);

} // namespace rhoflow
