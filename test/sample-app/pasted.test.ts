import { idIn } from '../../sample-app/page/pasted.js';

const ID = '1588782941322871061';

it.each([
  `"${ID}"`,
  `'${ID}',`,
  `  "id": "${ID}",`,
  `{"id":"${ID}","quantity":2}`,
  `{\\"id\\":\\"${ID}\\"}`,
  `“${ID}”`,
  `\u200b${ID}\u00a0`,
  `${ID}n`,
  `| ${ID} | tea |`,
  `2027-01-02T04:56:11.371Z [Nest] 4242 LOG stored order_id=${ID} at 1798865771371, see /ids/${ID}.`,
  `request 0194f3a2-7c1e-7abc-8def-0123456789ab stored ${ID} for ord_5M2T8QX0C7ZKD4HW9RBN3VJE6A`,
  `{"trace":"12345678901234567890123","id":"${ID}"}`,
  '{"id":"1,588,782,941,322,871,061"}',
  '1,588,782,941,322,871,061',
  '1 588 782 941 322 871 061',
])('finds the ID in %s', (text) => expect(idIn(text)).toBe(ID));

it.each(['1.58878E+18', `${ID}0`, `${ID}x`, `-${ID}`, 'INV-2027-000001'])('does not repair %s', (text) =>
  expect(idIn(`"${text}",`)).toBe(text),
);

it.each([
  '{"id":"1000"}',
  '{ "item": "tea", "orderId": 1000, "quantity": 2 }',
  '{\\"id\\":\\"1000\\"}',
  '{"number":1000,"n":2}',
  '04:56:11 LOG stored id=1000 in 3 ms',
  "id: '1000',",
])('gives the value, and not the key, of %s', (text) => expect(idIn(text)).toBe('1000'));

it.each([
  [`${ID}, 1588782941322871062`, 'holds 2 IDs'],
  ['..', 'no ID'],
  ['word '.repeat(10_000), 'no ID'],
])('refuses text %#', (text, reason) => expect(() => idIn(text)).toThrow(reason));
