// Fits names of any language into little room. The exporter has shortened them as `report` does.
"use strict";

/** A dot that starts one of these ends no scope: "f.cold", "f.2", "app.py:40". */
const NAME_SUFFIX = /\.(\d|\w+:(?!:)|(cold|part|isra|constprop|llvm|lto_priv|so|py|js|rb)\b|$)/y;
const OPERATOR = /\boperator\b/y;

/** Its file's name, without the version that follows ".so". @param {string} path */
function moduleName(path) {
  return path.slice(path.lastIndexOf("/") + 1).replace(/(?<=\.so)[.\d]+$/, "");
}

/** @param {RegExp} sticky @param {string} text @param {number} at */
function matchesAt(sticky, text, at) {
  sticky.lastIndex = at;
  return sticky.test(text);
}

/**
 * Where the separators between a name's scopes start and end. None is within brackets, or in a
 * file's name that follows the function's. A template's return type counts as a scope.
 * @param {string} name
 */
function scopeMarks(name) {
  const offset = name.search(/\+0x[\da-f]+$/);
  if (offset >= 0) return [{ start: offset, end: offset }];
  /** @type {{start: number, end: number}[]} */
  let marks = [];
  const parameters = name.lastIndexOf(">(");
  for (let at = 0, depth = 0, takesDots = true; at < name.length; at++) {
    const letter = name[at];
    if ("<([{".includes(letter)) depth++;
    else if (">)]}".includes(letter)) depth -= Number(depth > 0 && name[at - 1] !== "-");
    else if (depth) continue;
    else if (matchesAt(OPERATOR, name, at)) break;
    else if (name.startsWith("::", at)) marks.push({ start: at, end: ++at + 1 });
    else if (letter === " " && at < parameters) marks = [{ start: at + 1, end: at + 1 }];
    else if (": @".includes(letter) || matchesAt(NAME_SUFFIX, name, at)) takesDots = false;
    else if ("./".includes(letter) && takesDots && at) marks.push({ start: at, end: at + 1 });
  }
  return marks;
}

/**
 * A name in two parts, of which the scope gives way where room is short.
 * @param {string} name
 */
function nameElement(name) {
  const split = scopeMarks(name).at(-1)?.start ?? 0;
  return element("span", "name", element("span", "clip muted", name.slice(0, split)),
    element("span", "clip", name.slice(split)));
}

/**
 * Fit a name into so many letters. Its scopes go first, as its end says most. Parameters that do
 * not fit make room for them again.
 * @param {string} name @param {number} letters
 */
function fitName(name, letters) {
  if (name.length <= letters) return name;
  const starts = scopeMarks(name).map(({ end }) => end);
  const own = starts.at(-1) ?? 0;
  const tail = name.slice(own).search(/(?<=\w)(?<!operator)( ?\(|<|#)/);
  const kept = tail < 0 || name.length - own <= letters ? name : `${name.slice(0, own + tail)}…`;
  const start = [0, ...starts].find((end) => kept.length - end <= letters) ?? own;
  return cutText((start < own ? kept : name).slice(start), letters);
}

/** @param {string} text @param {number} letters */
function cutText(text, letters) {
  return text.length > letters ? `${text.slice(0, letters - 1)}…` : text;
}
