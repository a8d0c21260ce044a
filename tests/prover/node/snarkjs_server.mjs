// Answers one JSON line, [name, ...arguments], at a time: snarkjs takes seconds to start.
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import * as snarkjs from "snarkjs";

const memory = () => ({ type: "mem" });
const ceremonies = {};

async function ceremony(curveName, power) {
  const [fresh, contributed, prepared] = [memory(), memory(), memory()];
  const curve = await snarkjs.curves.getCurveFromName(curveName);
  await snarkjs.powersOfTau.newAccumulator(curve, power, fresh);
  await snarkjs.powersOfTau.contribute(fresh, contributed, "test", "entropy");
  await snarkjs.powersOfTau.preparePhase2(contributed, prepared);
  return prepared;
}

const calls = {
  verify: snarkjs.groth16.verify,
  prove: snarkjs.groth16.prove,
  calldata: snarkjs.groth16.exportSolidityCallData,
  export_vk: snarkjs.zKey.exportVerificationKey,
  check_witness: (r1cs, wtns) => snarkjs.wtns.check(r1cs, wtns, { info() {}, warn() {} }),
  witness: (input, wasm, out) => snarkjs.wtns.calculate(JSON.parse(readFileSync(input)), wasm, out),
  async setup(curve, power, r1cs, out) {
    const ptau = (ceremonies[[curve, power]] ??= await ceremony(curve, power));
    if ((await snarkjs.zKey.newZKey(r1cs, ptau, out)) === -1) throw new Error("setup failed");
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  const [name, ...parameters] = JSON.parse(line);
  const answer = await calls[name](...parameters).then(
    (result) => ({ result: result ?? null }),
    (error) => ({ error: String(error) }),
  );
  console.log(JSON.stringify(answer));
}
process.exit(0); // Its worker threads would keep the process alive.
