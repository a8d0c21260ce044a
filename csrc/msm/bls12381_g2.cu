// A unit per group, so that they compile side by side.
#include "msm/group_kernels.cuh"

template struct g16::GroupKernels<g16::G2<g16::Bls12381>>;
