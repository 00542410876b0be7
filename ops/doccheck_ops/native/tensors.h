// Between torch's tensors and the CPU kernels: allocation, packing, and whether a call may skip the
// dispatcher.
#pragma once

#include <ATen/EmptyTensor.h>
#include <ATen/Parallel.h>
#include <ATen/PythonTorchFunctionTLS.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/record_function.h>
#include <torch/csrc/autograd/custom_function.h>

#include "call.h"

using at::Tensor;
using torch::autograd::AutogradContext;
using Tensors = std::vector<Tensor>;
using Optional = std::optional<Tensor>;

// Set in a forked child, which has none of its parent's OpenMP threads and would wait for them for
// ever.
inline bool works_alone = false;

inline Pool pool() { return {works_alone ? 1 : at::get_num_threads()}; }

inline bool is_float(const Tensor& tensor) {
    auto type = tensor.scalar_type();
    return type == at::kFloat || type == at::kHalf || type == at::kBFloat16 || type == at::kDouble;
}

inline Dtype dtype_of(const Tensor& tensor) {
    auto type = tensor.scalar_type();
    return type == at::kFloat      ? FLOAT32
           : type == at::kHalf     ? FLOAT16
           : type == at::kBFloat16 ? BFLOAT16
                                   : FLOAT64;
}

inline at::ScalarType wide_type(const Tensor& tensor) {
    return tensor.scalar_type() == at::kDouble ? at::kDouble : at::kFloat;
}

inline Tensor allocate(at::IntArrayRef shape, at::ScalarType type) {
    return at::detail::empty_cpu(shape, type);
}

// Unlike data_ptr, this does not make a copy-on-write tensor copy.
inline const void* address(const Tensor& tensor) {
    return tensor.defined() ? tensor.const_data_ptr() : nullptr;
}

inline Parameter parameter(const Tensor& tensor) {
    return tensor.defined() ? Parameter{address(tensor), dtype_of(tensor), tensor.stride(0)}
                            : Parameter{};
}

// Whether a tensor is absent, or holds floats in this shape.
inline bool is_absent_or(const Tensor& tensor, at::IntArrayRef shape) {
    return !tensor.defined() || (is_float(tensor) && tensor.sizes() == shape);
}

inline Optional optional(const Tensor& tensor) {
    return tensor.defined() ? Optional(tensor) : std::nullopt;
}

// Does what target.copy_(source) does, for a target without gaps. torch's copy is slow when it has
// to transpose.
inline const Tensor& copy_into(const Tensor& target, const Tensor& source) {
    // Follow the target's memory from its innermost axis, and merge axes that are also neighbours
    // in the source.
    c10::SmallVector<Index, 8> axes, sizes, strides;
    for (Index axis = 0; axis < source.dim(); axis++)
        if (source.size(axis) > 1) axes.push_back(axis);
    std::sort(axes.begin(), axes.end(),
              [&](Index a, Index b) { return target.stride(a) < target.stride(b); });
    for (Index axis : axes) {
        if (!sizes.empty() && source.stride(axis) == sizes.back() * strides.back()) {
            sizes.back() *= source.size(axis);
        } else {
            sizes.push_back(source.size(axis));
            strides.push_back(source.stride(axis));
        }
    }
    bool is_batch = sizes.size() == 3 && strides[2] == sizes[0] * sizes[1];
    if ((sizes.size() == 2 || is_batch) && strides[0] == sizes[1] && strides[1] == 1 &&
        source.dtype() == target.dtype()) {
        Index batch = is_batch ? sizes[2] : 1;
        transpose({pool(), address(source), target.data_ptr(), source.element_size(), batch,
                   sizes[0], sizes[1]});
    } else {
        at::AutoDispatchBelowADInplaceOrView untracked;
        target.copy_(source);
    }
    return target;
}

inline bool is_packed(const Tensor& tensor, at::ScalarType type) {
    return tensor.scalar_type() == type && tensor.is_contiguous();
}

// Returns a contiguous tensor of this type. Copies only if it must.
inline Tensor packed(const Tensor& tensor, at::ScalarType type) {
    return is_packed(tensor, type) ? tensor : copy_into(allocate(tensor.sizes(), type), tensor);
}

// Any other key marks a tensor whose memory does not simply hold its values, or a thread that is
// being traced or has entered a mode or a transform. dispatch.py makes the same test for the other
// back ends.
inline bool has_usual_keys(c10::DispatchKeySet keys) {
    using Key = c10::DispatchKey;
    constexpr c10::DispatchKeySet usual(
        {Key::CPU, Key::BackendSelect, Key::ADInplaceOrView, Key::AutogradCPU, Key::AutocastCPU});
    return (keys | usual) == usual;
}

inline bool is_ordinary(const Tensor& tensor) {
    return !tensor.defined() || (has_usual_keys(tensor.key_set()) && !tensor._fw_grad(0).defined());
}

// Whether no tracer, profiler or mode wants to see the calls of this thread.
inline bool nothing_watches() {
    return has_usual_keys(c10::impl::tls_local_dispatch_key_set().included_) &&
           !at::impl::torch_function_mode_enabled() && !at::hasCallbacks();
}

inline bool needs_gradient(std::initializer_list<Tensor> tensors) {
    auto learns = [](const Tensor& tensor) { return tensor.defined() && tensor.requires_grad(); };
    return at::GradMode::is_enabled() && std::any_of(tensors.begin(), tensors.end(), learns);
}

// Whether a backward may call its kernel. It may not if it is being recorded for a second
// derivative.
inline bool can_run_backward(const Tensors& grads, const Tensors& saved) {
    return !at::GradMode::is_enabled() && nothing_watches() &&
           std::all_of(grads.begin(), grads.end(), is_ordinary) &&
           std::all_of(saved.begin(), saved.end(), is_ordinary);
}

// Calls an op of ops.yaml through the dispatcher, which has its checks, its derivative and its fake
// implementation.
inline Tensors call_declared(const char* name, std::vector<c10::IValue> stack) {
    stack.emplace_back("native");
    c10::Dispatcher::singleton().findSchemaOrThrow(name, "").callBoxed(stack);
    Tensors outputs;
    for (const c10::IValue& output : stack) outputs.push_back(output.toTensor());
    return outputs;
}
