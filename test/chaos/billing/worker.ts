// A process that finalises drafts, in every database, as its parent asks.
import { openBooks, type Request } from './books.js';

export interface Order extends Request {
  key: number;
  url: string;
}

export interface Answer {
  key: number;
  number?: string | null;
  error?: { code: string; message: string };
}

const urls = process.argv.slice(2);
const books = await Promise.all(urls.map((url) => openBooks(url)));

process.on('disconnect', () => process.exit());
process.on('message', ({ key, url, ...request }: Order) =>
  books[urls.indexOf(url)].finalise(request).then(
    (number) => process.send!({ key, number }),
    ({ code, message }) => process.send!({ key, error: { code: String(code), message } }),
  ),
);
process.send!('ready');
