export const HELP = `Usage: idgen <command> [options]

These need no server. With no arguments they read standard input, one a line.
  idgen parse [id...]          Show the time, shard, host and sequence of IDs
  idgen encode [stored...]     Turn what a column stores into a tag's IDs
  idgen decode [id...]         Turn a tag's IDs into what a column stores

These connect, as an app with the same options would.
  idgen next [tag]             Issue IDs
  idgen peek [tag]             Show a counter's next ID, and take nothing
  idgen raise <tag> <number>   Mark a counter's numbers as used, up to this one
  idgen counters [tag]         List a tag's scopes and periods
  idgen unpin <tag>            Show what is remembered of a tag. With --yes, drop it.
  idgen sql                    Print PostgreSQL's idgen_next(), and keep a host number for it
  idgen doctor                 Check Redis and the ledger. Changes nothing.

For every command:
  --config <file>        The module's options, as JSON or JSON5
  --layout <name>        default, unix, twitter or safe-integer
  --json                 One JSON object a line
  -h, --help             This text

For parse, encode and decode:
  --tag <tag>            The tag of the IDs. For parse, a prefix also tells it.

For the commands that connect:
  --redis <url>          Once for each host, in the app's order (else the file's, else REDIS_URL)
  --ledger <url|redis>   The app's ledger
  --first-host <n>       (default: 0)
  --namespace <name>     (default: idgen)
  --timeout-ms <ms>      (default: 5000)

For next, peek and raise:
  --scope <name>, --date <date>, --time-zone <zone>
                         Which counter

For next and peek:
  --value <name=text>    Once for each value of the pattern

For next:
  -n, --count <n>        How many, up to 1000000 (default: 1)
  --partition <n>, --at-least <n>
                         As the options of next()

Exit codes: 0 done; 1 an ID, a check or a store failed; 2 wrong usage or options.
`;
