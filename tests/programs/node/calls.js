// Tiny functions, so that many samples fall in prologues, epilogues and builtins without a frame.
// The tests take the call graph from this text: a function calls those that its lines name.
"use strict";
const { handshake, repeat } = require("./work.js");

function leaf(x, missing) {
  return missing === undefined ? x ^ 5 : 0;
}
function Pair(x) {
  this.x = x;
}
function spread(...all) {
  return all.length;
}
function left(x) {
  const sum = leaf(x);
  return sum + spread(x, x, x);
}
function right(x) {
  const pair = new Pair(x);
  return pair.x + String(x & 1023).length;
}
function middle(x) {
  const one = left(x, "extra");
  const other = right.call(null, x);
  return one + other;
}
function round() {
  let sum = 0;
  for (let i = 0; i < 20000; i++)
    sum = (sum + middle(i)) | 0;
  return sum;
}

repeat(Number(process.argv[2]), round);
handshake();
