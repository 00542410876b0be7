// The CPU kernels of instance norm.
#pragma once

#include "../native/call.h"

namespace norm {

struct Shape {
    Dtype dtype;
    Index batch, channels, positions;
    bool channels_last;

    Index elements() const { return batch * channels * positions; }
};

// y may be the same memory as x, unless it is transposed.
struct Forward {
    Pool pool;
    Shape shape;
    const void* x;
    Parameter weight, bias;
    double eps;
    void *y, *mean, *rstd;
    // Whether y is contiguous although x is channels-last.
    bool transposes;
};

// grad_y may be the same memory as grad_x.
struct Backward {
    Pool pool;
    Shape shape;
    const void *grad_y, *x;
    Parameter weight;
    const void *mean, *rstd;
    void *grad_x, *grad_weight, *grad_bias;
};

void forward(const Forward& call);
void backward(const Backward& call);

}  // namespace norm
