pragma circom 2.0.0;

function depth(n) {
    if (n == 0) return 0;
    return depth(n - 1) + 1;
}

// Uses the operators of a witness program, and leaves `sometimes` unassigned unless a is odd.
template Operators() {
    signal input a;
    signal input b;
    signal input calls;
    signal output sometimes;
    signal output results[12];
    signal many[40000];
    if (a & 1) sometimes <-- a;
    results[0] <== a * b;
    results[1] <== a + b;
    results[2] <== a - b;
    results[3] <-- a / (b * b + 5);
    results[4] <-- a \ b;
    results[5] <-- a % b;
    results[6] <-- a ** b;
    results[7] <-- (a << 77) ^ (b >> 3) | ~a;
    results[8] <-- a < b ? -a : 3 * b;
    results[9] <-- depth(calls);
    results[10] <== results[0] * results[1] - 7;
    results[11] <== results[10] * results[2];
    for (var i = 0; i < 40000; i++) many[i] <-- a * i + b;
}

component main = Operators();
