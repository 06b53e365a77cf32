// Scripts of one shape are made, run and collected, so that each can get the addresses of the last.
// A function's name says which native code it calls.
"use strict";
const { repeat } = require("./work.js");

const value = Array.from({ length: 300 }, (_, id) => ({ id, name: `item ${id}` }));
const kinds = [["parses", JSON.parse, JSON.stringify(value)], ["prints", JSON.stringify, value]];
let count = 0;

function runOne() {
  const [name, callee, argument] = kinds[count++ % 2];
  const source = `(function ${name}${1000 + count}(f, x) { for (let i = 0; i < 60; i++) f(x); })`;
  (0, eval)(source)(callee, argument);
}

repeat(0.4, () => {
  runOne();
  globalThis.gc();
});
