// A process that finalises drafts and erases tenants, in every database, as its parent asks.
import { type Books, type Erasure, openBooks, type Request } from './books.js';

export type Order = (Request | Erasure) & { key: number; url: string };

export interface Answer {
  key: number;
  number?: string | null;
  error?: { code: string; message: string };
}

const urls = process.argv.slice(2);
const books = await Promise.all(urls.map((url) => openBooks(url)));

const serve = ({ ids, finalise }: Books, request: Request | Erasure) =>
  'leaver' in request ? ids.forget('invoice', { scope: request.leaver }).then(() => null) : finalise(request);

process.on('disconnect', () => process.exit());
process.on('message', ({ key, url, ...request }: Order) =>
  serve(books[urls.indexOf(url)], request).then(
    (number) => process.send!({ key, number }),
    ({ code, message }) => process.send!({ key, error: { code: String(code), message } }),
  ),
);
process.send!('ready');
