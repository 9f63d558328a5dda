# The build context is the repository's root.
FROM node:24-bookworm-slim
WORKDIR /app
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY tsconfig.json ./
COPY lib lib
COPY lua lua
COPY scripts scripts
COPY sample-app sample-app
RUN npm run build && npx tsx sample-app/build.ts
USER node
# Inside a container the app must listen on its network; the host decides where the port is published.
ENV LISTEN_ADDRESS=0.0.0.0 PORT=3000
EXPOSE 3000
HEALTHCHECK --interval=5s --start-period=30s \
  CMD ["node", "-e", "fetch(`http://127.0.0.1:${process.env.PORT}/health`).then((r) => process.exit(r.ok ? 0 : 1))"]
CMD ["node", "sample-app/dist/main.js"]
