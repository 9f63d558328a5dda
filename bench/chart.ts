// Our speed against each peer, as bars on a logarithmic scale that grow from 1x. The page's tables have the numbers.
import { speedOf, type Figure } from './figures.js';

const TICKS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50];
const [LEFT, PLOT_WIDTH, MARGIN, TOP, ROW_HEIGHT] = [640, 400, 20, 60, 24];

function xOf(speed: number): number {
  const [low, high] = [Math.min(...TICKS), Math.max(...TICKS)];
  const shown = Math.min(high, Math.max(low, speed || low));
  return Math.round(LEFT + (PLOT_WIDTH * Math.log(shown / low)) / Math.log(high / low));
}

function bar(figure: Figure, row: number): string {
  const [y, speed] = [TOP + row * ROW_HEIGHT, speedOf(figure)];
  const [x, width] = [Math.min(xOf(1), xOf(speed)), Math.max(1, Math.abs(xOf(speed) - xOf(1)))];
  const peer = figure.peer?.name.replace(', auto-pipelined', '');
  return `<text x="${MARGIN}" y="${y + 16}">${figure.what.replaceAll('`', '')} <tspan fill="#656d76">against ${peer}</tspan></text>
<rect x="${x}" y="${y + 4}" width="${width}" height="16" fill="${speed < 1 ? '#bc4c00' : '#0969da'}"/>`;
}

export function chart(figures: Figure[]): string {
  const bottom = TOP + figures.length * ROW_HEIGHT;
  const [width, height] = [LEFT + PLOT_WIDTH + 2 * MARGIN, bottom + MARGIN];
  const grid = TICKS.map(
    (tick) => `<path d="M${xOf(tick)} ${TOP}V${bottom}" stroke="${tick === 1 ? '#1f2328' : '#d0d7de'}"/>
<text x="${xOf(tick)}" y="${TOP - 6}" text-anchor="middle">${tick}x</text>`,
  );
  const bars = figures.toSorted((a, b) => speedOf(b) - speedOf(a)).map(bar);
  return `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" viewBox="0 0 ${width} ${height}"
 font-family="Helvetica, Arial, sans-serif" font-size="13" fill="#1f2328">
<rect width="100%" height="100%" fill="#fff"/>
<text x="${MARGIN}" y="28" font-size="15">The speed of nestjs-idgen against a peer in the same run. Right of 1x is faster. Bars stop at the ends of the scale.</text>
${[...grid, ...bars].join('\n')}
</svg>
`;
}
