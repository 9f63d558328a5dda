import { jest } from '@jest/globals';
import ts from 'typescript';
import { compile } from './compiler.js';
import { pages } from './manual.js';

jest.setTimeout(300_000);

/** The one name that an example may use without declaring it. */
const AMBIENT = `declare global { const ids: import('nestjs-idgen').IdGenService }`;

interface Example {
  file: string;
  line: number;
  code: string;
}

const examples: Example[] = pages.flatMap(({ file, text, tokens }) => {
  const fenceLines = text
    .split('\n')
    .flatMap((line, i) => (/```(ts|typescript)\b/.test(line) ? [i + 1] : []));
  return tokens
    .filter((token) => token.type === 'code' && /^(ts|typescript)\b/.test(token.lang ?? ''))
    .map((token: any, i) => ({ file, line: fenceLines[i], code: token.text }));
});

function problemsOf(group: Example[]): string[] {
  const { program, sources } = compile([...group.map(({ code }) => code), AMBIENT]);
  return group.flatMap(({ file, line }, i) =>
    [...program.getSyntacticDiagnostics(sources[i]), ...program.getSemanticDiagnostics(sources[i])].map(
      ({ start, messageText }) => {
        const offset = sources[i].getLineAndCharacterOfPosition(start!).line + 1;
        return `${file}:${line + offset}: ${ts.flattenDiagnosticMessageText(messageText, ' ')}`;
      },
    ),
  );
}

// An example that adds to a module's types would change them for all others in its program.
const augments = ({ code }: Example) => /\bdeclare (module|global)\b/.test(code);

it('compiles every example', () => {
  const groups = [
    examples.filter((example) => !augments(example)),
    ...examples.filter(augments).map((one) => [one]),
  ];
  expect(examples.map(({ file }) => file)).toContain('README.md');
  expect(groups.flatMap(problemsOf)).toEqual([]);
});

it('finds a wrong example', () => {
  const code = `const id: string = await ids.next();\nconst wrong: number = await ids.next();`;
  expect(problemsOf([{ file: 'page.md', line: 10, code }])).toEqual([
    "page.md:12: Type 'TaggedId<any>' is not assignable to type 'number'.",
  ]);
});
