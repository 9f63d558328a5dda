import { type Browser, chromium, type Page } from 'playwright-core';
import { findChromium } from '../../scripts/servers/index.js';
import { type App, cleanUp, launch } from './launch.js';

const SHAPES = {
  ordered: /^\d{19}$/,
  snowflake: /^\d{19}$/,
  timestamp: /^\d{19}$/,
  counter: /^1$/,
  segment: /^1000$/,
  serial: /^PO-\d{8}-0001$/,
  uuid: /^[\da-f]{8}-[\da-f]{4}-7[\da-f]{3}-[\da-f]{4}-[\da-f]{12}$/,
};

let app: App;
let browser: Browser;
let page: Page;
let problems: string[];

beforeAll(async () => {
  app = await launch().ready();
  browser = await chromium.launch({ executablePath: await findChromium() });
}, 180_000);

afterAll(async () => {
  await browser?.close();
  await cleanUp();
});

beforeEach(async () => {
  problems = [];
  page = await browser.newPage();
  page.on('pageerror', (error) => problems.push(error.message));
  page.on('response', (response) => response.status() === 404 && problems.push(`missing ${response.url()}`));
  await page.route(
    ({ origin }) => origin !== app.url,
    (route) => {
      problems.push(`outside ${route.request().url()}`);
      return route.abort();
    },
  );
  await page.goto(app.url);
  await page.locator('#parts').waitFor();
});

afterEach(async () => {
  await page.close();
  expect(problems).toEqual([]);
});

const textOf = (selector: string) => page.locator(selector).allTextContents();

async function make(strategy: string) {
  const output = page.getByLabel(`Latest ${strategy} ID`);
  const before = await output.textContent();
  await page.getByRole('button', { name: `Make an ID with ${strategy}` }).click();
  return (await output.filter({ hasNotText: new RegExp(`^${before}$`) }).textContent())!;
}

it('makes an ID with each strategy, and fits a phone', async () => {
  for (const [strategy, shape] of Object.entries(SHAPES)) expect(await make(strategy)).toMatch(shape);
  expect(await page.getByLabel('Inside an ID').inputValue()).toBe((await textOf('output'))[1]);
  await page.setViewportSize({ width: 360, height: 700 });
  expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(360);
});

it('draws the time, shard and sequence of a pasted ID as bits', async () => {
  const elapsed = BigInt(Date.parse('2025-06-07T08:09:10.123Z') - Date.UTC(2015, 0));
  await page.getByLabel('Inside an ID').fill(` ${(elapsed << 22n) + (53n << 10n) + 5n} `);
  await page.getByText('2025-06-07').waitFor();
  expect(await textOf('.value')).toEqual(['2025-06-07 08:09:10.123 UTC', '53', '5']);
  expect(await textOf('.bits')).toEqual([
    elapsed.toString(2).padStart(41, '0'),
    '000000110101',
    '0000000101',
  ]);
  expect(await textOf('.sequence .on')).toEqual(['1', '1']);
});

it.each([
  ['<img src=x>', 'Only ordered and snowflake IDs'],
  ['42', 'Only ordered and snowflake IDs'],
  ['9999999999999999999', 'must be a well-formed ID'],
  ['9000000000000000000', 'it would date from 2082'],
])('draws nothing for %s, and says why', async (text, reason) => {
  await page.getByLabel('Inside an ID').fill(text);
  await page.locator('#note', { hasText: reason }).waitFor();
  expect(await page.locator('#parts').isVisible()).toBe(false);
});

it('says when the app does not answer', async () => {
  await page.context().setOffline(true);
  expect(await make('uuid')).toContain('does not answer');
});

it('places an order from Swagger UI', async () => {
  await page.getByRole('link', { name: 'API' }).click();
  await page.getByText('Place an order').click();
  await page.getByRole('button', { name: 'Try it out' }).click();
  await page.getByRole('button', { name: 'Execute' }).click();
  const reply = await page.locator('.live-responses-table .highlight-code').textContent();
  expect(reply).toMatch(/"id": "\d{19}"/);
});
