// Clipping of torch's tensors by the CPU kernel.
#pragma once

#include "../native/arguments.h"
#include "cpu.h"

namespace clip {

// From the innermost axis outwards.
inline std::vector<Axis> axes_of(const Tensor& tensor) {
    std::vector<Axis> axes;
    for (Index axis = 0; axis < tensor.dim(); axis++)
        if (tensor.size(axis) > 1) axes.push_back({tensor.size(axis), tensor.stride(axis)});
    std::sort(axes.begin(), axes.end(), [](Axis a, Axis b) { return a.stride < b.stride; });
    return axes;
}

inline std::vector<Values> described(const Tensors& tensors) {
    std::vector<Values> list;
    list.reserve(tensors.size());
    for (const Tensor& tensor : tensors) {
        std::vector<Axis> axes;
        if (!tensor.is_non_overlapping_and_dense()) axes = axes_of(tensor);
        list.push_back({tensor.data_ptr(), dtype_of(tensor), tensor.numel(), std::move(axes)});
    }
    return list;
}

struct Rule {
    double clip_norm;
    bool is_torchs, always_multiplies;

    // The same as in rules.py.
    double scale_for(Norm norm) const {
        double limit = clip_norm / norm.unit;
        if (is_torchs) return std::min(clip_norm / (norm.size * norm.unit + 1e-6), 1.0);
        return limit < norm.size && std::isfinite(norm.size) ? limit / norm.size : 1.0;
    }
};

// The values that are summed and those that are scaled differ from the tensors only where those are
// sparse.
inline Tensor run(const Tensors& tensors, const Tensors& summed, const Tensors& scaled, Rule rule) {
    WithoutPython released;
    at::ScalarType type = rule.is_torchs ? tensors[0].scalar_type() : at::kFloat;
    for (const Tensor& tensor : tensors) type = c10::promoteTypes(type, tensor.scalar_type());
    Norm measured = joint_norm(pool(), described(summed));
    double norm = measured.size * measured.unit, scale = rule.scale_for(measured);
    if (scale != 1 || rule.always_multiplies) {
        multiply(pool(), described(scaled), scale);
        for (const Tensor& tensor : tensors)
            if (!tensor.is_inference()) tensor.unsafeGetTensorImpl()->bump_version();
    }

    Tensor result = allocate({}, type);
    if (type == at::kDouble) *(double*)result.data_ptr() = norm;
    else if (type == at::kFloat) *(float*)result.data_ptr() = norm;
    else if (type == at::kHalf) *(at::Half*)result.data_ptr() = norm;
    else *(at::BFloat16*)result.data_ptr() = norm;
    return result;
}

inline Tensors raw(Arguments& arguments) {
    Tensors tensors = arguments.tensors(), summed = arguments.tensors(),
            scaled = arguments.tensors();
    Rule rule{arguments.real(), arguments.flag(), arguments.flag()};
    arguments.expect_well_typed();
    return {run(tensors, summed, scaled, rule)};
}

// Whether two elements may lie at one address. The same as in values.py.
inline bool may_share_memory(const Tensors& tensors) {
    std::vector<std::pair<Index, Index>> extents;
    for (const Tensor& tensor : tensors) {
        if (!tensor.numel()) continue;
        Index reach = tensor.numel();
        if (!tensor.is_non_overlapping_and_dense()) {
            reach = 1;
            for (Axis axis : axes_of(tensor)) {
                if (axis.stride < reach) return true;
                reach += (axis.size - 1) * axis.stride;
            }
        }
        Index start = Index(address(tensor));
        extents.emplace_back(start, start + reach * tensor.element_size());
    }
    std::sort(extents.begin(), extents.end());
    auto overlap = [](auto first, auto second) { return second.first < first.second; };
    return std::adjacent_find(extents.begin(), extents.end(), overlap) != extents.end();
}

inline Tensors eager(Arguments& arguments) {
    Tensors tensors = arguments.tensors();
    Rule rule{arguments.real(), arguments.flag(), arguments.flag()};
    if (!arguments.ordinary || tensors.empty() || !(rule.clip_norm > 0)) return {};
    if (!std::all_of(tensors.begin(), tensors.end(), is_float) || may_share_memory(tensors))
        return {};
    return {run(tensors, tensors, tensors, rule)};
}

}  // namespace clip
