// Comes first in the file, so that it runs even where the rest is missing.
"use strict";

addEventListener("DOMContentLoaded", () => {
  if (typeof App !== "undefined") return;
  document.body.textContent = document.getElementById("end")
    ? "This report cannot be read: the file was changed, or this browser is too old."
    : "This file is cut short: the end of the report is missing. Copy or export it again.";
  document.body.className = "unreadable";
});
