name: proxy
