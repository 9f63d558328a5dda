/**
 * Corrects the difference between another machine's clock and this process's monotonic one, by as little as a reply
 * requires. A request sent at 100 and answered at 104 with the time 5000 shows that the difference is from 4896 to
 * 4901. So an estimate of 4899 stands, and one of 4000 becomes 4896. A slow reply thus spoils no good estimate.
 */
export function correctOffset(offsetMs: number, timeMs: number, sentAt: number, receivedAt: number): number {
  return Math.min(Math.max(offsetMs, timeMs - receivedAt), timeMs + 1 - sentAt);
}
