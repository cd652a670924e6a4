// What the binding files share. Python has checked every argument; checks here only guard memory.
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

template <class T> using Array = py::array_t<T, py::array::c_style>;

// Classes that come in both precisions are named Cloud32 and Cloud64, and so on.
template <class T> std::string with_bits(const char* name) {
    return name + std::to_string(8 * sizeof(T));
}

inline void require(bool condition, const char* message) {
    if (!condition) throw std::invalid_argument(message);
}

// Keeps the arrays behind a `Data` alive.
struct PythonData {
    Data view;
    Index outputs;
    py::object x, y;

    const Data& checked(Shape shape) const {
        require(view.dim == shape.dim, "the data and the network differ in dimension");
        require(!view.y || view.loss == Loss::softmax || outputs == shape.outputs,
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

template <class Work> auto without_gil(Work work) {
    const py::gil_scoped_release released;
    return work();
}

// A packed array as (count, rows).
template <class T> Array<T> unpacked(const T* packed, Index count, Index rows) {
    Array<T> array({count, rows});
    T* out = array.mutable_data();
    without_gil([&] { unpack_particles(packed, count, rows, out); });
    return array;
}

template <class T> Array<T> unpacked(const Cloud<T>& cloud, const T* packed) {
    return unpacked(packed, cloud.shape.width, cloud.shape.parameters());
}

// From a stepper's saved state, which may have come from any file.
template <class T>
Array<T> saved_array(const py::dict& state, const std::string& name, Index size) {
    const Array<T> array = py::object(state[name.c_str()]);
    require(array.size() == size, "the saved state does not fit this run");
    return array;
}

template <class T>
void pack_saved(const py::dict& state, const std::string& name, Index count, Index rows,
                T* packed) {
    pack_particles(saved_array<T>(state, name, count * rows).data(), count, rows, packed);
}

void bind_gaussian(py::module_&);
void bind_gram(py::module_&);
void bind_ensembles(py::module_&);
void bind_grids(py::module_&);
void bind_natural(py::module_&);
void bind_runtime(py::module_&);
void bind_activations(py::module_&);
void bind_data(py::module_&);
void bind_clouds(py::module_&);
void bind_sgd(py::module_&);
void bind_flow(py::module_&);

} // namespace rhoflow
