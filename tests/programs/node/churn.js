// Scripts of one shape are run and collected, so that each can get the addresses of the last.
// A function's name says which native code it calls.
"use strict";
const vm = require("node:vm");
const { handshake } = require("./work.js");

const value = Array.from({ length: 300 }, (_, id) => ({ id, name: `item ${id}` }));
const kinds = [["parses", JSON.parse, JSON.stringify(value)], ["prints", JSON.stringify, value]];
let made = 0, count = 0;

function source() {
  const name = `${kinds[made % 2][0]}${1000 + made++}`;
  return `function ${name}(f, x) { for (let i = 0; i < 60; i++) f(x); }`;
}

// These are there from the start, but their functions are compiled only when they are called.
const early = process.argv[2] === "early" &&
  Array.from({ length: 24 }, () => new vm.Script(`0, ${source()}`));

function runOne() {
  const [, callee, argument] = kinds[count++ % 2];
  (early ? early.shift().runInThisContext() : (0, eval)(`(${source()})`))(callee, argument);
}

for (let round = 0; round < 24; round++) {
  runOne();
  globalThis.gc();
}
handshake();
