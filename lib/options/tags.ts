/** An app that adds its tags to this interface has the compiler check them. See docs/options.md. */
// eslint-disable-next-line @typescript-eslint/no-empty-object-type
export interface IdGenTags {}

export type IdTag = [keyof IdGenTags] extends [never] ? string : Extract<keyof IdGenTags, string>;
