// Markdown tables. The first row is the heading.
const line = (cells: string[]): string => `| ${cells.join(' | ')} |`;

export function table([heading = [], ...body]: string[][]): string {
  return [line(heading), `|${'---|'.repeat(heading.length)}`, ...body.map(line)].join('\n');
}

/** With its columns lined up, for a terminal. */
export function paddedTable([heading = [], ...body]: string[][]): string {
  const widths = heading.map((title, i) => Math.max(title.length, ...body.map((row) => row[i]?.length ?? 0)));
  const rows = [heading, widths.map((width) => '-'.repeat(width)), ...body];
  return rows.map((row) => line(widths.map((width, i) => (row[i] ?? '').padEnd(width)))).join('\n');
}
