// The CPU kernels of the fused Swin op.
#pragma once

#include "../native/call.h"

namespace swin {

struct Shape {
    Dtype dtype;
    Index tokens, channels, height, width, window, shift;
};

// x has the dtype of the outputs. The residual has that too, or is half precision beside float32,
// or is absent. x may be the same memory as summed.
struct Forward {
    Pool pool;
    Shape shape;
    const void *x, *residual;
    Dtype residual_dtype;
    Parameter weight, bias;
    double eps;
    void *summed, *windows, *mean, *rstd;
};

// grad_summed may be absent, or the same memory as grad_x.
struct Backward {
    Pool pool;
    Shape shape;
    const void *grad_windows, *grad_summed, *summed;
    Parameter weight;
    const void *mean, *rstd;
    void *grad_x, *grad_weight, *grad_bias;
};

void forward(const Forward& call);
void backward(const Backward& call);

}  // namespace swin
