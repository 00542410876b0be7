// The positional arguments of a call from Python.
#pragma once

#include <torch/csrc/autograd/python_variable.h>

#include "tensors.h"

// Reads the arguments in order, and notes whether they are of the kind that was asked for.
class Arguments {
    PyObject* const* next;
    PyObject* const* end;

    PyObject* take() { return next < end ? *next++ : Py_None; }

    template <class T> T refuse() {
        PyErr_Clear();
        well_typed = ordinary = false;
        return {};
    }

    Tensor as_tensor(PyObject* object) {
        if (!THPVariable_Check(object)) return refuse<Tensor>();
        const Tensor& tensor = THPVariable_Unpack(object);
        ordinary = ordinary && THPVariable_CheckExact(object) && is_ordinary(tensor);
        return tensor;
    }

    // Once an argument is refused, no more are converted: that could run the code of a tracer's
    // proxy.
    Index as_integer(PyObject* object) {
        Index value = well_typed ? PyNumber_AsSsize_t(object, PyExc_OverflowError) : 0;
        return PyErr_Occurred() ? refuse<Index>() : value;
    }

    template <class T>
    std::vector<T> as_list(PyObject* object, T (Arguments::*convert)(PyObject*)) {
        PyObject* items = well_typed ? PySequence_Tuple(object) : nullptr;
        if (!items) return refuse<std::vector<T>>();
        std::vector<T> values;
        values.reserve(PyTuple_GET_SIZE(items));
        for (Index i = 0; i < PyTuple_GET_SIZE(items); i++)
            values.push_back((this->*convert)(PyTuple_GET_ITEM(items, i)));
        Py_DECREF(items);
        return values;
    }

  public:
    bool well_typed = true;
    // Whether all tensors are plain ones in the CPU's memory.
    bool ordinary = true;

    Arguments(PyObject* const* items, Index count) : next(items), end(items + count) {}

    Tensor tensor() { return as_tensor(take()); }
    Tensors tensors() { return as_list(take(), &Arguments::as_tensor); }
    Index integer() { return as_integer(take()); }
    bool flag() { return PyObject_IsTrue(take()) == 1 || (PyErr_Occurred() && refuse<bool>()); }

    Tensor optional_tensor() {
        PyObject* object = take();
        return object == Py_None ? Tensor() : as_tensor(object);
    }

    double real() {
        PyObject* object = take();
        double value = well_typed ? PyFloat_AsDouble(object) : 0;
        return PyErr_Occurred() ? refuse<double>() : value;
    }

    std::string text() {
        const char* value = PyUnicode_AsUTF8(take());
        return value ? value : refuse<std::string>();
    }

    // Takes a sequence, a NumPy array or a tensor of rank 1.
    std::vector<Index> integers() {
        PyObject* object = take();
        if (!THPVariable_Check(object)) return as_list(object, &Arguments::as_integer);
        Tensor tensor = as_tensor(object);
        bool is_readable = tensor.is_cpu() && is_ordinary(tensor) && tensor.dim() == 1;
        if (!is_readable || !c10::isIntegralType(tensor.scalar_type(), false))
            return refuse<std::vector<Index>>();
        tensor = packed(tensor, at::kLong);
        return {(const Index*)address(tensor), (const Index*)address(tensor) + tensor.numel()};
    }

    // For a raw op, whose arguments Python has checked in all but their types.
    void expect_well_typed() const {
        TORCH_CHECK_TYPE(well_typed, "an argument is not of the type that the op declares");
    }
};

// Lets other Python threads run until the end of the scope.
using WithoutPython = pybind11::gil_scoped_release;
