pragma circom 2.2.0;

bus Point() {
    signal x;
    signal y;
}

// Takes every kind of input: a scalar, a matrix and an array of buses.
template Mixed() {
    signal input scale;
    signal input matrix[2][2];
    input Point() points[2];
    signal output out;
    assert(scale != 0);
    log(scale);
    out <== scale * (matrix[0][1] + 2 * matrix[1][0] + 3 * points[0].y + 4 * points[1].x);
}

component main = Mixed();
