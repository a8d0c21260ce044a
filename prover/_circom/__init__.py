"""Makes witnesses from named inputs, with the wasm module or native program that circom wrote."""
