// One stage of one group, so that they all compile side by side.
#include "msm/halve.cuh"

template struct g16::Halver<g16::Bls12381::Fq2>;
