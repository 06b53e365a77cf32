"use strict";
const fs = require("fs");

/** Call `round` for an amount of this process's CPU time. */
exports.repeat = function repeat(seconds, round) {
  // Garbage moves the program's closures to the old space, where a late recorder still finds them.
  for (let i = 0; i < 1000; i++)
    exports.garbage = new Array(8000);
  const start = process.cpuUsage();
  for (let used = 0; used < seconds * 1e6;) {
    round();
    const { user, system } = process.cpuUsage(start);
    used = user + system;
  }
};

/** Frames are named from the process, so it stays for as long as its input is open. */
exports.handshake = function handshake() {
  fs.writeSync(1, "ready\n");
  fs.readSync(0, Buffer.alloc(1));
};
