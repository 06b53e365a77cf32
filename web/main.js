"use strict";

inflate(byId("data").textContent ?? "").catch((error) => {
  throw new Error("its data is damaged", { cause: error });
}).then((bytes) => {
  byId("data").remove();
  new App(new Model(bytes)).start();
  // A task that is queued from a frame's callback runs once that frame is drawn.
  requestAnimationFrame(() => setTimeout(() => performance.mark("drawn")));
}).catch((error) => {
  document.body.textContent = `This report cannot be read: ${error.message}.`;
  document.body.className = "unreadable";
  throw error;
});
