#pragma once

constexpr int kWindowBits = 12;
