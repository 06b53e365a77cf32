// Waits for its input below interpreted, baseline, optimised and inlined frames. It needs
// --allow-natives-syntax and --expose-gc.
"use strict";
const fs = require("fs");

function wait(isWarm) {
  if (isWarm) {
    fs.writeSync(1, "ready\n");
    fs.readSync(0, Buffer.alloc(1));
  }
}
function inlined(isWarm) {
  wait(isWarm);
}
function optimised(isWarm) {
  inlined(isWarm);
}
function baseline(isWarm) {
  optimised(isWarm);
}

%NeverOptimizeFunction(wait);
%PrepareFunctionForOptimization(inlined);
%PrepareFunctionForOptimization(optimised);
baseline(false);
%CompileBaseline(baseline);
%OptimizeFunctionOnNextCall(optimised);
globalThis.gc();
baseline(true);
