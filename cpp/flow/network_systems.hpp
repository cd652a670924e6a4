// Solves a network's implicit steps through the smaller of parameter space and sample space.
#pragma once

#include "flow/hessian_parts.hpp"

namespace rhoflow {

// Null if neither space is small enough for its matrices to fit in this many bytes.
std::unique_ptr<Linearisation<double>> network_systems(NetworkField<double>& field,
                                                       const KinkedField* kinked, double bytes);

} // namespace rhoflow
