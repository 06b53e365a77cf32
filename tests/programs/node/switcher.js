// Two callers take turns of about 100 µs, each with a native callee of its own. Their closures are
// new at each turn, and the garbage makes the heap move them and reuse their places.
"use strict";
const { handshake, repeat } = require("./work.js");

const value = Array.from({ length: 300 }, (_, id) => ({ id, name: `item ${id}` }));
const text = JSON.stringify(value);

function round() {
  for (let turn = 0; turn < 20; turn++) {
    const callers = [
      function parsing() {
        return JSON.parse(text);
      },
      function printing() {
        return JSON.stringify(value);
      },
    ];
    callers.forEach((caller) => caller());
  }
}

if (process.argv[2] === "attach") {
  repeat(0.1, round);
  handshake();
}
repeat(0.25, round);
handshake();
