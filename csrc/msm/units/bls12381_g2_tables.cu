// One stage of one group, so that they all compile side by side.
#include "msm/table_kernels.cuh"

template struct g16::TableKernels<g16::G2<g16::Bls12381>>;
