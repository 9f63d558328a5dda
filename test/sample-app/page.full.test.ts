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
  code: /^\w{4}-\w{4}$/,
  uuid: /^[\da-f]{8}-[\da-f]{4}-7[\da-f]{3}-[\da-f]{4}-[\da-f]{12}$/,
};

let app: App;
let browser: Browser;
let page: Page;
let problems: string[];

beforeAll(async () => {
  app = await launch().ready();
  browser = await chromium.launch({ executablePath: await findChromium() });
});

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

const press = (strategy: string) => page.getByRole('button', { name: `Make an ID with ${strategy}` }).click();

async function make(strategy: string) {
  const output = page.getByLabel(`Latest ${strategy} ID`);
  await press(strategy);
  return (await output.and(page.locator(':not(.pending)')).textContent())!;
}

/** Keeps back the reply to the next request for a path, as a slow Redis would. Gives the function that lets it go. */
async function holdNext(path: string) {
  let release: () => void;
  const released = new Promise<void>((resolve) => (release = resolve));
  await page.route(`**/${path}`, (route) => released.then(() => route.continue()), { times: 1 });
  return async () => {
    const finished = page.waitForEvent('requestfinished');
    release();
    await finished;
    // A round trip more, by which the page has acted on the reply.
    await page.evaluate(`fetch('health')`);
  };
}

it('makes an ID with each strategy, and fits a phone', async () => {
  for (const [strategy, shape] of Object.entries(SHAPES)) expect(await make(strategy)).toMatch(shape);
  expect(await page.getByLabel('Inside an ID').inputValue()).toBe((await textOf('output'))[2]);
  await page.setViewportSize({ width: 360, height: 700 });
  expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(360);
});

it.each([900, 320])('moves no button, whatever the decoder shows, at a width of %d', async (width) => {
  await page.setViewportSize({ width, height: 700 });
  const places = () =>
    page.evaluate(`[...document.querySelectorAll('button')].map((button) => button.offsetTop)`);
  const atFirst = await places();
  for (const strategy of ['timestamp', 'timestamp', 'ordered', 'uuid']) {
    await make(strategy);
    await page.locator('#parts').waitFor();
    expect(await places()).toEqual(atFirst);
  }
  for (const text of ['42', '']) {
    await page.getByLabel('Inside an ID').fill(text);
    await page.locator('#note:not(.pending)').waitFor();
    expect(await places()).toEqual(atFirst);
  }
  expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(width);
});

it('keeps a button under the finger while the decoder is partly scrolled away', async () => {
  await page.setViewportSize({ width: 360, height: 700 });
  await page.evaluate(`document.querySelector('.shard .value').scrollIntoView()`);
  const place = () => page.getByRole('button', { name: 'Make an ID with timestamp' }).boundingBox();
  const atFirst = await place();
  await make('timestamp');
  await page.getByText('A timestamp ID').waitFor();
  expect(await place()).toEqual(atFirst);
});

it("shows a typed pattern's next number, or what to change, on a phone", async () => {
  await page.setViewportSize({ width: 360, height: 700 });
  const type = async (label: string, text: string) => {
    await page.getByLabel(label).fill(text);
    const shown = await page.getByLabel('Next number').and(page.locator(':not(.pending)')).textContent();
    const wrong = await page.evaluate(`document.querySelector('[aria-invalid=true]')?.name`);
    expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(360);
    return [shown, wrong];
  };
  expect(await type('Pattern', '<b>&#+{seq:3}')).toEqual(['<b>&#+001', undefined]);
  expect(await type('Pattern', 'A-{no}')).toEqual([expect.stringContaining('"{no}"'), 'pattern']);
  expect(await type('Pattern', 'W'.repeat(99))).toEqual([expect.stringContaining('over 64'), 'pattern']);
  expect(await type('Pattern', 'A/{FY:2}/{seq}')).toEqual([
    expect.stringContaining('missing'),
    'fiscalYearStart',
  ]);
  await type('First number', ' 50 ');
  expect(await type('Fiscal year starts', '04-01')).toEqual([
    expect.stringMatching(/^A\/\d\d\/50$/),
    undefined,
  ]);
});

it('keeps the preview of the latest pattern', async () => {
  await page.locator('#next.done').waitFor();
  const release = await holdNext('preview?*');
  await page.getByLabel('Pattern').fill('OLD{seq}');
  await page.getByLabel('Pattern').fill('NEW{seq}');
  await page.getByText('NEW1').waitFor();
  await release();
  expect(await page.getByLabel('Next number').textContent()).toBe('NEW1');
});

it('draws the time, shard and sequence of a pasted ID as bits', async () => {
  const elapsed = BigInt(Date.parse('2025-06-07T08:09:10.123Z') - Date.UTC(2015, 0));
  await page.getByLabel('Inside an ID').fill(` "id": "${(elapsed << 22n) + (53n << 10n) + 5n}",`);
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
  ['<img src=x>', 'only digits, and this has "x"'],
  ['{"id":"1000"}', 'and this has 4.'],
  ['42', 'and this has 2.'],
  ['1.58878E+18', 'was rounded'],
  ['9999999999999999999', 'too large'],
  ['9000000000000000000', 'it would date from 2082'],
])('draws nothing for %s, and says why', async (text, reason) => {
  await page.getByLabel('Inside an ID').fill(text);
  await page.locator('#note', { hasText: reason }).waitFor();
  expect(await page.locator('#parts').isVisible()).toBe(false);
});

it('shows no old value while it waits, and keeps the reply to the latest press', async () => {
  const release = await holdNext('ids/ordered');
  await press('ordered');
  expect(await page.getByLabel('Latest ordered ID').textContent()).toBe('Making…');
  expect(await page.locator('#parts').isVisible()).toBe(false);
  const newer = await make('ordered');
  await release();
  expect(await page.getByLabel('Latest ordered ID').textContent()).toBe(newer);
  expect(await page.getByLabel('Inside an ID').inputValue()).toBe(newer);
});

it('keeps an ID that is pasted while the page loads', async () => {
  const release = await holdNext('ids/ordered');
  await page.reload();
  await page.getByLabel('Inside an ID').fill('1401021256114270285');
  await page.getByText('2025-08-').waitFor();
  await release();
  expect(await page.getByLabel('Inside an ID').inputValue()).toBe('1401021256114270285');
});

it("draws Swagger UI at a phone's width", async () => {
  const phone = await browser.newPage({ viewport: { width: 360, height: 700 }, isMobile: true });
  await phone.goto(`${app.url}/docs`);
  await phone.getByText('Read an order').click();
  await phone.getByText('There is no order with this ID').waitFor();
  expect(await phone.evaluate('[innerWidth, document.documentElement.scrollWidth]')).toEqual([360, 360]);
  await phone.close();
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
  expect(reply).toMatch(/"id": "ord_\w{26}"/);
});
