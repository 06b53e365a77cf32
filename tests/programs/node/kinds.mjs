// Each kind of function and of generated code, for a share of the time.
import { isMainThread, Worker } from "worker_threads";
import vm from "vm";
import work from "./work.js";

// (func (export "count") (param i32) (loop (br_if 0 (local.tee 0 (i32.sub (local.get 0) 1)))))
const wasm = Buffer.from("0061736d0100000001050160017f000302010007090105636f756e740000" +
  "0a10010e000340200041016b22000d000b0b", "hex");
const { count } = new WebAssembly.Instance(new WebAssembly.Module(wasm)).exports;
const text = "ab".repeat(400);

function spin() {
  let sum = 0;
  for (let i = 0; i < 100000; i++)
    sum = (sum * 31 + i) % 1009;
  return sum;
}
function matching() {
  return /(?:a|b)*c/.test(text);
}
function counting() {
  count(1000000);
}
class Shape {
  area() {
    return spin();
  }
}
const table = {};
table.inferred = function () {
  return spin();
};
function größe𠮷() {
  return spin();
}
function* generator() {
  yield spin();
}
const evaluated = vm.runInThisContext("(function evaluated(callee) { return callee(); })",
  { filename: "made-up.js", lineOffset: 10 });

function round() {
  matching();
  counting();
  new Shape().area();
  table.inferred();
  größe𠮷();
  generator().next();
  evaluated(spin);
}
function inWorker() {
  return spin();
}
function waiting() {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 20);
}

if (isMainThread) {
  waiting();
  work.repeat(0.3, round);
  new Worker(new URL(import.meta.url));
} else {
  work.repeat(0.1, inWorker);
  work.handshake();
}
