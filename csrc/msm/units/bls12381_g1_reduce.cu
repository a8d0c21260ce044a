// One stage of one group, so that they all compile side by side.
#include "msm/reduce.cuh"

template struct g16::Reducer<g16::Bls12381::Fq>;
