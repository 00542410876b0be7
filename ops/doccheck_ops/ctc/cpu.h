// The CPU kernels of the CTC loss.
#pragma once

#include "../native/call.h"

namespace ctc {

// Each alpha takes two numbers, and a frame's alphas are rounded up to whole vectors.
constexpr Index alphas_per_frame(Index slots) { return 2 * (slots + 4); }

struct Logits {
    const void* data;
    Dtype dtype;
    Index frames, batch, vocabulary, frame_stride, sample_stride;

    template <class T> const T* row(Index frame, Index sample) const {
        return (const T*)data + frame * frame_stride + sample * sample_stride;
    }

    // The row that is read after this one, or the first row at the end.
    template <class T> const T* row_after(Index frame, Index sample) const {
        return sample + 1 < batch ? row<T>(frame, sample + 1)
                                  : row<T>(frame + 1 < frames ? frame + 1 : 0, 0);
    }
};

struct Forward {
    Pool pool;
    Logits logits;
    const Index *classes, *input_lengths, *target_lengths;
    Index slots;
    bool normalized;
    // Room for a lattice of (frames, alphas_per_frame(slots)) for each thread, or null if only the
    // losses are wanted.
    double* alphas;
    void* losses;
    // The posterior first holds the emissions.
    void *posterior, *normalizers;
};

struct Backward {
    Pool pool;
    Logits logits;
    Index slots;
    const double* grad_losses;
    const Index* classes;
    const void *posterior, *normalizers;
    void* grad_logits;
};

void forward(const Forward& call);
void backward(const Backward& call);

}  // namespace ctc
