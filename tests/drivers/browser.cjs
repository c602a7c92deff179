// Drives Chromium for the scenarios: a JSON line in for each step, and one out with its result.
"use strict";
const { chromium } = require("playwright-core");
const axe = require("axe-core");
const readline = require("node:readline");

async function main() {
  const args = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"];
  const browser = await chromium.launch({ executablePath: process.argv[2], args });
  const page = await browser.newPage({ viewport: { width: 1360, height: 860 } });
  page.setDefaultTimeout(60_000);
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("dialog", (dialog) => faults.push(`a script ran: ${dialog.message()}`) && dialog.dismiss());
  page.on("console", (message) => message.text().includes("Content Security Policy") && faults.push(message.text()));
  page.on("request", (request) => new URL(request.url()).hostname !== "127.0.0.1" && faults.push(`loaded ${request.url()}`));

  const steps = {
    open: async (url) => (await page.goto(url)).status(),
    press: async (keys) => {
      for (const key of keys.split(" ")) await page.keyboard.press(key);
    },
    type: (text) => page.keyboard.type(text),
    fill: (selector, text) => page.locator(selector).first().fill(text),
    click: (selector) => page.locator(selector).first().click(),
    wait: async (selector) => (await page.locator(selector).first().waitFor(), null),
    text: (selector) => page.locator(selector).first().evaluate((found) => found.value ?? found.innerText),
    faults: () => faults,
    // In both themes and at both widths, with a picture of each if there is a folder for them.
    audit: async (name) => {
      const found = [];
      for (const [colorScheme, width, height] of [["dark", 390, 800], ["light", 1360, 860]]) {
        await page.emulateMedia({ colorScheme });
        await page.setViewportSize({ width, height });
        if (process.env.SCREENSHOTS) await page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}-${width}.png`, fullPage: name.includes("whole") });
        const { violations } = await page.evaluate(`${axe.source}; axe.run({ resultTypes: ["violations"] })`);
        const serious = violations.filter(({ impact }) => ["serious", "critical"].includes(impact));
        found.push(...serious.map(({ id, nodes }) => `${name}, ${width}: ${id}: ${nodes[0].html} ${nodes[0].failureSummary}`));
        if (await page.evaluate("document.documentElement.scrollWidth > innerWidth")) found.push(`${name}, ${width}: it scrolls sideways`);
      }
      faults.push(...found);
    },
  };
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const [name, ...given] = JSON.parse(line);
    const shown = () => page.locator("body").innerText();
    const answer = await Promise.resolve(steps[name](...given)).then((value) => ({ value }), async (error) => ({ error: `${error.message}\n${faults}\n${await shown()}` }));
    console.log(JSON.stringify(answer));
  }
  await browser.close();
}

main();
