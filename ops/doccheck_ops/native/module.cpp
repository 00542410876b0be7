// The Python module of the native back end. It is the only file that is compiled with torch's
// headers.
//
// Each op has its raw forward and backward, which the native.py of each op hands to the registry,
// and an eager function, which does the whole work of the public function: in Python, small tensors
// would take longer than they do in torch. An eager function returns None for any call that is
// unusual or wrong, and leaves it to Python to serve the call or to say what is wrong.
#include "../clip/binding.h"
#include "../ctc/binding.h"
#include "../norm/binding.h"
#include "../swin/binding.h"

// Returns None, a tensor or a tuple of tensors.
static PyObject* call(Tensors (*function)(Arguments&), PyObject* const* items, Py_ssize_t count) {
    HANDLE_TH_ERRORS
    Arguments arguments(items, count);
    Tensors outputs = function(arguments);
    if (outputs.empty()) Py_RETURN_NONE;
    if (outputs.size() == 1) return THPVariable_Wrap(outputs[0]);
    PyObject* tuple = PyTuple_New(outputs.size());
    for (size_t i = 0; tuple && i < outputs.size(); i++) {
        if (PyObject* output = THPVariable_Wrap(outputs[i])) PyTuple_SET_ITEM(tuple, i, output);
        else Py_CLEAR(tuple);
    }
    return tuple;
    END_HANDLE_TH_ERRORS
}

template <Tensors (*function)(Arguments&), bool is_eager = false>
static PyMethodDef method(const char* name) {
    auto enter = +[](PyObject*, PyObject* const* items, Py_ssize_t count) -> PyObject* {
        if (is_eager && !nothing_watches()) Py_RETURN_NONE;
        return call(function, items, count);
    };
    return {name, (PyCFunction)(void*)enter, METH_FASTCALL, nullptr};
}

static Tensors work_alone(Arguments&) {
    works_alone = true;
    return {};
}

static PyMethodDef methods[] = {
    method<work_alone>("work_alone"),
    method<clip::raw>("clip_by_global_norm_"),
    method<clip::eager, true>("eager_clip"),
    method<norm::raw_forward>("instance_norm"),
    method<norm::raw_backward>("instance_norm_grad"),
    method<norm::eager, true>("eager_instance_norm"),
    method<swin::raw_forward>("preln_layernorm_shift_partition"),
    method<swin::raw_backward>("preln_layernorm_shift_partition_grad"),
    method<swin::eager, true>("eager_swin"),
    method<ctc::raw_forward>("ctc_loss"),
    method<ctc::raw_backward>("ctc_loss_grad"),
    method<ctc::eager, true>("eager_ctc_loss"),
    {},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT,
                                 "doccheck_ops_native",
                                 nullptr,
                                 -1,
                                 methods,
                                 nullptr,
                                 nullptr,
                                 nullptr,
                                 nullptr};

PyMODINIT_FUNC PyInit_doccheck_ops_native() { return PyModule_Create(&definition); }
