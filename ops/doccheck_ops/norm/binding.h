// Instance norm of torch's tensors by the CPU kernels.
#pragma once

#include "../native/arguments.h"
#include "cpu.h"

namespace norm {

// The same as in layout.py.
inline bool is_channels_last(const Tensor& x) {
    return !x.is_contiguous() && x.dim() > 2 && x.stride(1) == 1;
}

inline c10::SmallVector<Index, 5> strides_in_layout(const Tensor& x) {
    c10::SmallVector<Index, 5> strides(x.dim(), 1);
    bool channels_last = is_channels_last(x);
    Index filled = channels_last ? x.size(1) : 1;
    for (Index axis = x.dim() - 1; axis >= 0; axis--) {
        if (axis == 1 && channels_last) continue;
        strides[axis] = filled;
        filled *= x.size(axis);
    }
    return strides;
}

inline Tensor allocate_in_layout(const Tensor& x) {
    return at::detail::empty_strided_cpu(x.sizes(), strides_in_layout(x), x.scalar_type());
}

inline bool has_strides(const Tensor& tensor, at::IntArrayRef strides) {
    for (Index axis = 0; axis < tensor.dim(); axis++)
        if (tensor.size(axis) > 1 && tensor.stride(axis) != strides[axis]) return false;
    return true;
}

inline Shape shape_of(const Tensor& x) {
    return {dtype_of(x), x.size(0), x.size(1), x.numel() / (x.size(0) * x.size(1)),
            !x.is_contiguous()};
}

inline Tensors run_forward(Tensor x, const Tensor& weight, const Tensor& bias, double eps,
                           bool contiguous) {
    Index planes = x.size(0) * x.size(1);
    Tensor y = contiguous ? allocate(x.sizes(), x.scalar_type()) : allocate_in_layout(x);
    Tensor mean = allocate(planes, wide_type(x)), rstd = allocate(planes, wide_type(x));
    if (!has_strides(x, strides_in_layout(x))) x = copy_into(y, x);
    bool transposes = y.is_contiguous() && !x.is_contiguous();
    forward({pool(), shape_of(x), address(x), parameter(weight), parameter(bias), eps, y.data_ptr(),
             mean.data_ptr(), rstd.data_ptr(), transposes});
    return {y, mean, rstd};
}

// Whether nothing else can see the gradient, and the result would have its layout. It is then
// overwritten, which is faster than writing to memory that is not in the cache.
inline bool can_take_over(const Tensor& grad_y, const Tensor& x) {
    if (grad_y.use_count() != 1 || grad_y.storage().use_count() != 1) return false;
    // Memory that cannot be resized is shared with NumPy, a file or another process.
    return grad_y.storage().resizable() && !grad_y.requires_grad() && grad_y.dtype() == x.dtype() &&
           grad_y.strides() == at::IntArrayRef(strides_in_layout(x));
}

inline Tensors run_backward(Tensor grad_y, Tensor x, const Tensor& weight, Tensor mean, Tensor rstd,
                            bool in_place = false) {
    Tensor grad_x = in_place ? grad_y : allocate_in_layout(x);
    // This comes first, since it makes a copy-on-write tensor copy.
    void* output = grad_x.data_ptr();
    Tensor grad_weight = allocate(x.size(1), wide_type(x)),
           grad_bias = allocate(x.size(1), wide_type(x));
    // The kernel can work in place, so a gradient in another layout is brought to where the result
    // will be.
    if (grad_y.dtype() != x.dtype() || !has_strides(grad_y, grad_x.strides()))
        grad_y = copy_into(grad_x, grad_y);
    if (!has_strides(x, grad_x.strides())) x = copy_into(allocate_in_layout(x), x);
    mean = packed(mean, wide_type(x));
    rstd = packed(rstd, wide_type(x));
    backward({pool(), shape_of(grad_x), address(grad_y), address(x), parameter(weight),
              address(mean), address(rstd), output, grad_weight.data_ptr(), grad_bias.data_ptr()});
    return {grad_x, grad_weight, grad_bias};
}

inline Tensors raw_forward(Arguments& arguments) {
    Tensor x = arguments.tensor(), weight = arguments.optional_tensor(),
           bias = arguments.optional_tensor();
    double eps = arguments.real();
    bool contiguous = arguments.flag();
    arguments.expect_well_typed();
    WithoutPython released;
    return run_forward(x, weight, bias, eps, contiguous);
}

inline Tensors raw_backward(Arguments& arguments) {
    Tensor grad_y = arguments.tensor(), x = arguments.tensor(),
           weight = arguments.optional_tensor();
    Tensor mean = arguments.tensor(), rstd = arguments.tensor();
    arguments.expect_well_typed();
    WithoutPython released;
    return run_backward(grad_y, x, weight, mean, rstd);
}

struct InstanceNorm : torch::autograd::Function<InstanceNorm> {
    static Tensor forward(AutogradContext* context, const Tensor& x, const Optional& weight,
                          const Optional& bias, double eps, bool contiguous) {
        Tensors outputs =
            run_forward(x, weight.value_or(Tensor()), bias.value_or(Tensor()), eps, contiguous);
        context->save_for_backward({x, weight.value_or(Tensor()), outputs[1], outputs[2]});
        context->saved_data["has_bias"] = bias.has_value();
        return outputs[0];
    }

    static Tensors backward(AutogradContext* context, const Tensors& grads) {
        Tensors saved = context->get_saved_variables();
        const Tensor &grad_y = grads[0], &x = saved[0], &weight = saved[1];
        // Assigning to `.data` can have changed a saved tensor since the forward.
        bool is_direct = can_run_backward(grads, saved) && is_absent_or(x, grad_y.sizes()) &&
                         is_absent_or(weight, x.size(1));
        bool in_place = is_direct && can_take_over(grad_y, x);
        Tensors results = is_direct
                              ? run_backward(grad_y, x, weight, saved[2], saved[3], in_place)
                              : call_declared("doccheck_ops::instance_norm_grad",
                                              {grad_y, x, optional(weight), saved[2], saved[3]});
        bool has_bias = context->saved_data["has_bias"].toBool();
        return {results[0], weight.defined() ? results[1] : Tensor(),
                has_bias ? results[2] : Tensor(), Tensor(), Tensor()};
    }
};

inline Tensors eager(Arguments& arguments) {
    Tensor x = arguments.tensor(), weight = arguments.optional_tensor(),
           bias = arguments.optional_tensor();
    double eps = arguments.real();
    bool contiguous = arguments.flag();
    if (!arguments.ordinary || !is_float(x) || x.dim() < 2 || x.dim() > 5 || !(eps >= 0)) return {};
    if (x.numel() <= x.size(0) * x.size(1)) return {};
    if (!is_absent_or(weight, x.size(1)) || !is_absent_or(bias, x.size(1))) return {};
    WithoutPython released;
    if (!needs_gradient({x, weight, bias}))
        return {run_forward(x, weight, bias, eps, contiguous)[0]};
    // Closing the gaps here spares the backward a second copy. A transposition is cheaper done
    // twice by us.
    if (!x.is_non_overlapping_and_dense() && !is_channels_last(x)) x = x.contiguous();
    return {InstanceNorm::apply(x, optional(weight), optional(bias), eps, contiguous)};
}

}  // namespace norm
