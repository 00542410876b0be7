// The CPU kernel of clipping.
#pragma once

#include <vector>

#include "../native/call.h"

namespace clip {

struct Axis {
    Index size, stride;
};

struct Values {
    void* data;
    Dtype dtype;
    Index elements;
    // From the innermost axis outwards. Empty if the elements fill one run of memory, in any order.
    std::vector<Axis> axes;
};

// A norm as `size * unit`. The unit is not 1 only where the squares would leave float64's range.
struct Norm {
    double size, unit;
};

// The result does not depend on the number of threads, so replicas of a model agree on it.
Norm joint_norm(Pool pool, const std::vector<Values>& tensors);

void multiply(Pool pool, const std::vector<Values>& tensors, double scale);

}  // namespace clip
