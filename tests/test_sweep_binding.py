"""Another library's OpenMP does not bind a sweep's workers to one core."""

from test_cluster_job import on_many_cores, pytestmark, words_of  # noqa: F401


@on_many_cores
def test_workers_keep_all_cores_when_scikit_learn_is_loaded_later():
    script = """
        whole = len(os.sched_getaffinity(0))
        import rhoflow as rf, sklearn
        def cores(point):
            import sklearn
            return {"cores": len(os.sched_getaffinity(0))}
        print(rf.sweep(cores, {"point": [0]})["cores"][0] == whole)
    """
    assert words_of(script, OMP_PROC_BIND="true", OMP_PLACES="threads") == ["True"]
