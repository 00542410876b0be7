// The CTC loss of torch's tensors by the CPU kernels.
#pragma once

#include <ATen/SavedTensorHooks.h>

#include "../native/arguments.h"
#include "cpu.h"

namespace ctc {

struct Labels {
    Tensor targets;
    std::vector<Index> input_lengths, target_lengths;
    Index blank;
    bool allow_blank;

    static Labels read(Arguments& arguments) {
        return {arguments.tensor(), arguments.integers(), arguments.integers(), arguments.integer(),
                arguments.flag()};
    }

    // Returns each sample's blank and then its labels, or nothing if a shape or a value does not
    // fit the logits.
    Tensor classes_for(const Tensor& logits) const {
        Index batch = logits.size(1), vocabulary = logits.size(2), longest = 0, total = 0;
        bool is_padded = targets.dim() == 2 && targets.size(0) == batch;
        if (Index(input_lengths.size()) != batch || Index(target_lengths.size()) != batch)
            return {};
        if ((!is_padded && targets.dim() != 1) || blank < 0 || blank >= vocabulary) return {};
        if (targets.numel() && !c10::isIntegralType(targets.scalar_type(), false)) return {};
        for (Index sample = 0; sample < batch; sample++) {
            Index frames = input_lengths[sample], size = target_lengths[sample];
            if (frames < 0 || frames > logits.size(0) || size < 0 || size > targets.size(-1))
                return {};
            longest = std::max(longest, size);
            total += size;
        }
        if (!is_padded && total != targets.numel()) return {};

        Index width = is_padded ? targets.size(1) : longest;
        Tensor labels = packed(targets, at::kLong),
               classes = allocate({batch, width + 1}, at::kLong);
        const Index* source = (const Index*)address(labels);
        Index* row = (Index*)classes.data_ptr();
        for (Index size : target_lengths) {
            std::fill_n(row, width + 1, blank);
            for (Index s = 0; s < size; s++) {
                if (source[s] < 0 || source[s] >= vocabulary) return {};
                if (source[s] == blank && !allow_blank) return {};
                row[s + 1] = source[s];
            }
            source += is_padded ? width : size;
            row += width + 1;
        }
        return classes;
    }
};

// Batch-first logits are read where they lie.
inline Tensor with_packed_rows(const Tensor& logits) {
    return logits.stride(2) == 1 ? logits : packed(logits, logits.scalar_type());
}

inline Logits described(const Tensor& logits) {
    return {address(logits), dtype_of(logits), logits.size(0),  logits.size(1),
            logits.size(2),  logits.stride(0), logits.stride(1)};
}

// Returns the outputs of the raw op.
inline Tensors run_forward(Tensor logits, const Labels& labels, const Tensor& classes,
                           bool normalized, bool keep_posterior) {
    logits = with_packed_rows(logits);
    Index frames = logits.size(0), batch = logits.size(1), slots = classes.size(1),
          kept = keep_posterior ? frames : 0;
    at::ScalarType wide = wide_type(logits);
    Tensor losses = allocate(batch, wide), posterior = allocate({frames, batch, slots}, wide),
           normalizers = allocate({kept, batch, 2}, wide);
    Pool threads = pool();
    Tensor alphas =
        allocate({std::min(threads.threads, batch), kept, alphas_per_frame(slots)}, at::kDouble);
    forward({threads, described(logits), (const Index*)address(classes),
             labels.input_lengths.data(), labels.target_lengths.data(), slots, normalized,
             keep_posterior ? (double*)alphas.data_ptr() : nullptr, losses.data_ptr(),
             posterior.data_ptr(), normalizers.data_ptr()});
    return {losses, classes, keep_posterior ? posterior : allocate({0, batch, slots}, wide),
            normalizers};
}

// The saved tensors are the logits, the classes, the posterior and the normalizers.
inline Tensor run_backward(const std::vector<double>& grad_losses, const Tensors& saved) {
    Tensor logits = with_packed_rows(saved[0]), classes = packed(saved[1], at::kLong);
    Tensor posterior = packed(saved[2], wide_type(logits)),
           normalizers = packed(saved[3], wide_type(logits));
    const Index* listed = (const Index*)address(classes);
    Index vocabulary = logits.size(2);
    bool in_range = std::all_of(listed, listed + classes.numel(),
                                [=](Index value) { return 0 <= value && value < vocabulary; });
    TORCH_CHECK_VALUE(in_range, "classes: expected 0 <= class < V = ", vocabulary);
    Tensor grad_logits = allocate(logits.sizes(), logits.scalar_type());
    backward({pool(), described(logits), classes.size(1), grad_losses.data(), listed,
              address(posterior), address(normalizers), grad_logits.data_ptr()});
    return grad_logits;
}

// Reads a vector of floats, or one that stands for all samples.
inline std::vector<double> by_sample(const Tensor& values, Index batch) {
    Tensor wide = values.scalar_type() == wide_type(values) ? values : packed(values, at::kFloat);
    Index stride = wide.dim() ? wide.stride(0) : 0;
    std::vector<double> list(batch);
    for (Index i = 0; i < batch; i++)
        list[i] = dtype_of(wide) == FLOAT64 ? ((const double*)address(wide))[i * stride]
                                            : ((const float*)address(wide))[i * stride];
    return list;
}

// Returns None for a length or a label that is out of range.
inline Tensors raw_forward(Arguments& arguments) {
    Tensor logits = arguments.tensor();
    Labels labels = Labels::read(arguments);
    bool normalized = arguments.flag(), keep_posterior = arguments.flag();
    arguments.expect_well_typed();
    WithoutPython released;
    Tensor classes = labels.classes_for(logits);
    return classes.defined() ? run_forward(logits, labels, classes, normalized, keep_posterior)
                             : Tensors{};
}

inline Tensors raw_backward(Arguments& arguments) {
    Tensor grad_losses = arguments.tensor();
    Tensors saved{arguments.tensor(), arguments.tensor(), arguments.tensor(), arguments.tensor()};
    arguments.expect_well_typed();
    WithoutPython released;
    return {run_backward(by_sample(grad_losses, grad_losses.numel()), saved)};
}

// torch's three reductions. api.py makes the others from "none".
struct Reduction {
    // What each sample's loss counts for.
    std::vector<double> weights;
    bool adds_up, zero_infinity;

    Tensor apply(const Tensor& losses) const {
        std::vector<double> values = by_sample(losses, losses.numel());
        for (size_t i = 0; i < values.size(); i++)
            values[i] = zero_infinity && values[i] == INFINITY ? 0 : values[i] * weights[i];
        if (adds_up) values = {std::accumulate(values.begin(), values.end(), 0.0)};
        Tensor result = adds_up ? allocate({}, losses.scalar_type()) : losses;
        if (dtype_of(result) == FLOAT64)
            std::copy(values.begin(), values.end(), (double*)result.data_ptr());
        else std::copy(values.begin(), values.end(), (float*)result.data_ptr());
        return result;
    }
};

struct CTCLoss : torch::autograd::Function<CTCLoss> {
    static Tensor forward(AutogradContext* context, const Tensor& logits, const Labels& labels,
                          const Tensor& classes, bool normalized, const Reduction& reduction) {
        Tensors outputs = run_forward(logits, labels, classes, normalized, true);
        context->save_for_backward({logits, classes, outputs[2], outputs[3]});
        context->saved_data["weights"] = reduction.weights;
        context->saved_data["normalized"] = normalized;
        return reduction.apply(outputs[0]);
    }

    // An infinite loss needs no care here, since its posterior is zero and so is its gradient.
    static Tensors backward(AutogradContext* context, Tensors grads) {
        Tensors saved = context->get_saved_variables(), results(5);
        std::vector<double> weights = context->saved_data["weights"].toDoubleVector();
        const Tensor &logits = saved[0], &posterior = saved[2];
        // Assigning to `.data` can have changed the logits since the forward.
        bool is_unchanged = is_float(logits) && logits.dim() == 3 &&
                            logits.sizes().slice(0, 2) == posterior.sizes().slice(0, 2);
        if (can_run_backward(grads, saved) && is_unchanged) {
            std::vector<double> grad_losses = by_sample(grads[0], weights.size());
            for (size_t i = 0; i < weights.size(); i++) grad_losses[i] *= weights[i];
            results[0] = run_backward(grad_losses, saved);
        } else {
            Tensor factors = allocate(Index(weights.size()), at::kDouble);
            std::copy(weights.begin(), weights.end(), (double*)factors.data_ptr());
            results[0] = call_declared("doccheck_ops::ctc_loss_grad",
                                       {grads[0].mul(factors), logits, saved[1], posterior,
                                        saved[3], context->saved_data["normalized"]})[0];
        }
        return results;
    }
};

inline Tensors eager(Arguments& arguments) {
    Tensor logits = arguments.tensor();
    Labels labels = Labels::read(arguments);
    bool normalized = arguments.flag();
    std::string name = arguments.text();
    bool zero_infinity = arguments.flag();
    if (!arguments.ordinary || !is_float(logits) || logits.dim() != 3 || !logits.numel()) return {};
    // A checkpoint must see the same tensors saved in both of its runs, and the reductions in
    // api.py save more.
    if (at::SavedTensorDefaultHooks::get_hooks()) return {};
    if (name != "none" && name != "sum" && name != "mean") return {};
    WithoutPython released;
    Tensor classes = labels.classes_for(logits);
    if (!classes.defined()) return {};
    Reduction reduction{{}, name != "none", zero_infinity};
    for (Index size : labels.target_lengths)
        reduction.weights.push_back(
            name == "mean" ? 1.0 / (std::max<Index>(size, 1) * logits.size(1)) : 1.0);
    if (needs_gradient({logits}))
        return {CTCLoss::apply(logits, labels, classes, normalized, reduction)};
    return {reduction.apply(run_forward(logits, labels, classes, normalized, false)[0])};
}

}  // namespace ctc
