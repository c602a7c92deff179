// Node loads this before any program, so a runner gets its reporter flags however it was started.
"use strict";

/** @type {string} */
const report = `${process.env.ROOST_REPORTS}/node-${process.pid}`;

/** @type {[RegExp, string[]][]} */
const runners = [
  [/\/(\.bin\/jest|jest(-cli)?\/bin\/jest\.js)$/, ["--json", `--outputFile=${report}.json`]],
  [/\/(\.bin\/vitest|vitest\/vitest\.mjs)$/, ["--reporter=default", "--reporter=junit", `--outputFile.junit=${report}.xml`]],
  [/\/(\.bin\/mocha|mocha\/bin\/mocha\.js)$/, ["--reporter=xunit", `--reporter-option=output=${report}.xml`]],
];

for (const [program, flags] of runners) {
  if (program.test(process.argv[1] ?? "")) {
    const end = process.argv.indexOf("--", 2);
    process.argv.splice(end < 0 ? process.argv.length : end, 0, ...flags);
  }
}

// Yarn puts a launcher of process.execPath first on the PATH of a script, where it would hide the `node` wrapper.
if (/\/yarn[^/]*$/.test(process.argv[1] ?? "")) {
  process.execPath = `${process.env.ROOST_REPORTERS}/node`;
}
