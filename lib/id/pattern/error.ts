/** The message goes on from the name of the option. */
export class PatternError extends SyntaxError {
  constructor(
    readonly option: 'pattern' | 'fiscalYearStart' | 'values' | 'check' | 'timeZone',
    message: string,
  ) {
    super(message);
  }
}
