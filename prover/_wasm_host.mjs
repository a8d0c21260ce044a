// Runs a circom 2 witness module: node _wasm_host.mjs CIRCUIT.wasm < signals > witness.wtns
//
// The input maps each signal's name to its values in decimal. Exit 2: it does not fit the module.
// Exit 1: the circuit failed. Numbers cross into wasm through a shared slot, 32 bits at a time.
import { readFileSync } from "node:fs";
import { json } from "node:stream/consumers";

let circuit;

function fail(status, message) {
  console.error(message);
  process.exit(status);
}

function takeMessage() {
  const codes = [];
  for (let code; (code = circuit.getMessageChar()); ) codes.push(code);
  return Buffer.from(codes).toString();
}

function nameHash(name) {
  let hash = 0xcbf29ce484222325n; // FNV-1a.
  for (const byte of Buffer.from(name)) {
    hash = BigInt.asUintN(64, (hash ^ BigInt(byte)) * 0x100000001b3n);
  }
  return [Number(hash >> 32n), Number(hash & 0xffffffffn)];
}

const runtime = {
  exceptionHandler: (code) => fail(1, code === 4 ? "an assertion failed" : `error ${code}`),
  printErrorMessage: () => console.error(takeMessage()),
  writeBufferMessage: takeMessage, // What a circuit logs can be secret.
  showSharedRWMemory() {},
};
try {
  circuit = (await WebAssembly.instantiate(readFileSync(process.argv[2]), { runtime })).instance
    .exports;
  circuit.getVersion();
} catch (error) {
  fail(2, `that is not a whole circom 2 module (${error.message})`);
}

const words = circuit.getFieldNumLen32();
const wires = circuit.getWitnessSize();
const file = Buffer.alloc(44 + 4 * words * (wires + 1));
let end = file.write("wtns");
const put = (...values) => values.forEach((value) => (end = file.writeUInt32LE(value, end)));
const putSection = (id, size) => put(id, size % 2 ** 32, Math.floor(size / 2 ** 32));

function putSlot() {
  for (let word = 0; word < words; word++) put(circuit.readSharedRWMemory(word) >>> 0);
}

put(2, 2);
putSection(1, 8 + 4 * words);
put(4 * words);
circuit.getRawPrime();
putSlot();
const prime = BigInt("0x" + Buffer.from(file.subarray(28, end)).reverse().toString("hex"));
put(wires);

circuit.init(1);
let given = 0;
for (const [name, values] of Object.entries(await json(process.stdin))) {
  const hash = nameHash(name);
  const size = circuit.getInputSignalSize(...hash);
  if (size < 0 || (size === 0 && values.length)) fail(2, `there is no input named ${name}`);
  if (size !== values.length) fail(2, `${name} takes ${size} values, not ${values.length}`);
  values.forEach((text, index) => {
    let value = ((BigInt(text) % prime) + prime) % prime;
    for (let word = 0; word < words; word++, value >>= 32n) {
      circuit.writeSharedRWMemory(word, Number(value & 0xffffffffn));
    }
    circuit.setInputSignal(...hash, index);
  });
  given += size;
}
if (given < circuit.getInputSize()) {
  fail(2, `it gives ${given} of the ${circuit.getInputSize()} input values`);
}

putSection(2, 4 * words * wires);
for (let wire = 0; wire < wires; wire++) {
  circuit.getWitness(wire);
  putSlot();
}
process.stdout.write(file);
