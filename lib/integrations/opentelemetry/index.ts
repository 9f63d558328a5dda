export { IdGenMetricsModule, type IdGenMetricsOptions } from './metrics.module.js';
