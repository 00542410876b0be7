// The fused Swin op on torch's tensors by the CPU kernels.
#pragma once

#include "../native/arguments.h"
#include "cpu.h"

namespace swin {

struct Geometry {
    std::vector<Index> resolution;
    Index window, shift;

    static Geometry read(Arguments& arguments) {
        return {arguments.integers(), arguments.integer(), arguments.integer()};
    }

    bool suits(const Tensor& tokens) const {
        if (resolution.size() != 2 || shift < 0 || shift >= window || tokens.dim() != 3)
            return false;
        for (Index side : resolution)
            if (side < 1 || side > tokens.size(1) || side % window) return false;
        return resolution[0] * resolution[1] == tokens.size(1);
    }

    std::array<Index, 3> windows_shape(const Tensor& tokens) const {
        return {tokens.size(0) * tokens.size(1) / (window * window), window * window,
                tokens.size(2)};
    }

    Shape with(const Tensor& summed) const {
        return {dtype_of(summed),
                summed.size(0) * summed.size(1),
                summed.size(2),
                resolution[0],
                resolution[1],
                window,
                shift};
    }
};

// Returns the tensor as the output is laid out. If that takes a copy, the kernel will work in place
// on it.
inline Tensor packed_in(const Tensor& output, const Tensor& tensor) {
    return !tensor.defined() || is_packed(tensor, output.scalar_type()) ? tensor
                                                                        : copy_into(output, tensor);
}

inline Tensors run_forward(Tensor x, Tensor residual, const Tensor& weight, const Tensor& bias,
                           const Geometry& geometry, double eps) {
    at::ScalarType type = residual.defined()
                              ? c10::promoteTypes(x.scalar_type(), residual.scalar_type())
                              : x.scalar_type();
    Tensor summed = allocate(x.sizes(), type), windows = allocate(geometry.windows_shape(x), type);
    Shape shape = geometry.with(summed);
    Tensor mean = allocate(shape.tokens, wide_type(summed)),
           rstd = allocate(shape.tokens, wide_type(summed));
    if (residual.defined()) {
        // The kernel converts only a half-precision second term, which is what autocast makes of
        // one of the two. Otherwise a term that needs packing goes first, where that takes no
        // memory.
        if (x.scalar_type() != type || (residual.scalar_type() == type && x.is_contiguous()))
            std::swap(x, residual);
        residual = packed(residual, type == at::kFloat ? residual.scalar_type() : type);
    }
    x = packed_in(summed, x);
    forward({pool(), shape, address(x), address(residual),
             dtype_of(residual.defined() ? residual : x), parameter(weight), parameter(bias), eps,
             summed.data_ptr(), windows.data_ptr(), mean.data_ptr(), rstd.data_ptr()});
    return {summed, windows, mean, rstd};
}

// The saved tensors are the sum, the weight, the mean and rstd.
inline Tensors run_backward(Tensor grad_windows, Tensor grad_summed, const Tensors& saved,
                            const Geometry& geometry) {
    at::ScalarType type = saved[0].scalar_type(), wide = wide_type(saved[0]);
    Tensor summed = packed(saved[0], type), mean = packed(saved[2], wide),
           rstd = packed(saved[3], wide);
    Tensor grad_x = allocate(summed.sizes(), type);
    Tensor grad_weight = allocate(summed.size(2), wide), grad_bias = allocate(summed.size(2), wide);
    grad_windows = packed(grad_windows, type);
    grad_summed = packed_in(grad_x, grad_summed);
    backward({pool(), geometry.with(summed), address(grad_windows), address(grad_summed),
              address(summed), parameter(saved[1]), address(mean), address(rstd), grad_x.data_ptr(),
              grad_weight.data_ptr(), grad_bias.data_ptr()});
    return {grad_x, grad_weight, grad_bias};
}

inline Tensors raw_forward(Arguments& arguments) {
    Tensors inputs{arguments.tensor(), arguments.optional_tensor(), arguments.optional_tensor(),
                   arguments.optional_tensor()};
    Geometry geometry = Geometry::read(arguments);
    double eps = arguments.real();
    arguments.expect_well_typed();
    WithoutPython released;
    return run_forward(inputs[0], inputs[1], inputs[2], inputs[3], geometry, eps);
}

inline Tensors raw_backward(Arguments& arguments) {
    Tensor grad_windows = arguments.tensor(), grad_summed = arguments.optional_tensor();
    Tensors saved{arguments.tensor(), arguments.optional_tensor(), arguments.tensor(),
                  arguments.tensor()};
    Geometry geometry = Geometry::read(arguments);
    arguments.expect_well_typed();
    WithoutPython released;
    return run_backward(grad_windows, grad_summed, saved, geometry);
}

struct PreLNLayerNormShiftPartition : torch::autograd::Function<PreLNLayerNormShiftPartition> {
    static Tensors forward(AutogradContext* context, const Tensor& x, const Optional& residual,
                           const Optional& weight, const Optional& bias, const Geometry& geometry,
                           double eps) {
        Tensor none;
        Tensors outputs = run_forward(x, residual.value_or(none), weight.value_or(none),
                                      bias.value_or(none), geometry, eps);
        context->save_for_backward({outputs[0], weight.value_or(none), outputs[2], outputs[3]});
        context->saved_data["details"] =
            std::vector<Index>{geometry.resolution[0], geometry.resolution[1], geometry.window,
                               geometry.shift,         residual.has_value(),   bias.has_value()};
        context->set_materialize_grads(false);
        return {outputs[0], outputs[1]};
    }

    static Tensors backward(AutogradContext* context, Tensors grads) {
        Tensors saved = context->get_saved_variables();
        std::vector<Index> details = context->saved_data["details"].toIntVector();
        Geometry geometry{{details[0], details[1]}, details[2], details[3]};
        bool has_residual = details[4], has_bias = details[5];
        const Tensor &summed = saved[0], &weight = saved[1];
        if (!grads[1].defined()) grads[1] = summed.new_zeros(geometry.windows_shape(summed));
        // Assigning to `.data` can have changed a saved tensor since the forward.
        bool is_direct = can_run_backward(grads, saved) && is_float(summed) &&
                         geometry.suits(summed) &&
                         is_absent_or(grads[1], geometry.windows_shape(summed)) &&
                         is_absent_or(weight, summed.size(2));
        Tensors results =
            is_direct
                ? run_backward(grads[1], grads[0], saved, geometry)
                : call_declared("doccheck_ops::preln_layernorm_shift_partition_grad",
                                {grads[1], optional(grads[0]), summed, optional(weight), saved[2],
                                 saved[3], geometry.resolution, geometry.window, geometry.shift});
        Tensor none;
        return {results[0],
                has_residual ? results[0] : none,
                weight.defined() ? results[1] : none,
                has_bias ? results[2] : none,
                none,
                none};
    }
};

inline Tensors eager(Arguments& arguments) {
    Tensor x = arguments.tensor(), residual = arguments.optional_tensor();
    Tensor weight = arguments.optional_tensor(), bias = arguments.optional_tensor();
    Geometry geometry = Geometry::read(arguments);
    double eps = arguments.real();
    if (!arguments.ordinary || !is_float(x) || !x.numel() || !geometry.suits(x) || !(eps >= 0))
        return {};
    if (!is_absent_or(residual, x.sizes()) || !is_absent_or(weight, x.size(2)) ||
        !is_absent_or(bias, x.size(2)))
        return {};
    WithoutPython released;
    if (needs_gradient({x, residual, weight, bias}))
        return PreLNLayerNormShiftPartition::apply(x, optional(residual), optional(weight),
                                                   optional(bias), geometry, eps);
    Tensors outputs = run_forward(x, residual, weight, bias, geometry, eps);
    return {outputs[0], outputs[1]};
}

}  // namespace swin
