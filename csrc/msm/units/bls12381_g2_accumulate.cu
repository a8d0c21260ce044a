// One stage of one group, so that they all compile side by side.
#include "msm/sum_buckets.cuh"

template struct g16::GroupKernels<g16::G2<g16::Bls12381>>;
