#include <cstdio>

int factor();

int main() { std::printf("factor %d\n", factor()); }
