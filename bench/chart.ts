// The headline races as an SVG: one panel of bars for each, on a scale of its own that starts at zero.
import { short, whole } from './figures.js';
import type { RaceResult } from './measure.js';

const PANELS = [
  ...[1, 64, 1024].flatMap((callers) => [`ordered next x${callers}`, `counter next x${callers}`]),
  'snowflake nextSync x1',
  'uuid nextSync x1',
];

const [MARGIN, PANEL_WIDTH, PANEL_HEIGHT, ROW_HEIGHT] = [20, 470, 108, 22];
const [LABEL_WIDTH, BAR_WIDTH, HEADER_HEIGHT] = [250, 150, 62];

function panel({ strategy, callers, ours, peers }: RaceResult, index: number): string {
  const scores = [{ ...ours, name: 'nestjs-idgen' }, ...peers];
  const highest = Math.max(...scores.map(({ rate }) => rate));
  const bars = scores.map(({ name, rate }, row) => {
    const [y, width] = [(row + 1) * ROW_HEIGHT, Math.ceil((rate / highest) * BAR_WIDTH)];
    return `<text y="${y}">${name}</text>
<rect x="${LABEL_WIDTH}" y="${y - 12}" width="${width}" height="15" fill="${row ? '#afb8c1' : '#0969da'}"/>
<text x="${LABEL_WIDTH + width + 6}" y="${y}">${short(rate)}</text>`;
  });
  const [x, y] = [MARGIN + (index % 2) * PANEL_WIDTH, HEADER_HEIGHT + (index >> 1) * PANEL_HEIGHT];
  const title = `${strategy}: ${ours.name}, ${whole(callers)} ${callers === 1 ? 'caller' : 'callers'}`;
  return `<g transform="translate(${x} ${y})">\n<text font-weight="bold">${title}</text>\n${bars.join('\n')}\n</g>`;
}

export function chart(races: RaceResult[]): string {
  const panels = PANELS.flatMap((name) => races.filter(({ id }) => id === `${name} loopback`)).map(panel);
  const [width, height] = [
    MARGIN + 2 * PANEL_WIDTH,
    MARGIN * 2 + Math.ceil(panels.length / 2) * PANEL_HEIGHT,
  ];
  return `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" viewBox="0 0 ${width} ${height}"
 font-family="Helvetica, Arial, sans-serif" font-size="13" fill="#1f2328">
<rect width="100%" height="100%" fill="#fff"/>
<text x="${MARGIN}" y="28" font-size="15">IDs a second, on loopback. Longer is better; each panel has its own scale.</text>
${panels.join('\n')}
</svg>
`;
}
